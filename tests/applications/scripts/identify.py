import json
import sys

from magika import Magika

results = Magika().identify_paths(sys.argv[1:])
print(json.dumps([(result.output.label, result.score) for result in results]))
