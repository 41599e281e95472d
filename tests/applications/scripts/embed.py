import json
import sys

from fastembed import TextEmbedding

model = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path=sys.argv[1])
texts = ["A cat sat on the mat.", "Rain is expected over the weekend, and perhaps snow.", ""]
print(json.dumps([vector.tolist() for vector in model.embed(texts)]))
