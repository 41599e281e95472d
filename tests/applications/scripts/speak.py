import json
import sys

from piper import PiperVoice, SynthesisConfig

without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
chunks = PiperVoice.load(sys.argv[1]).synthesize("Good morning. How are you?", without_noise)
print(json.dumps([sample for chunk in chunks for sample in chunk.audio_float_array.tolist()]))
