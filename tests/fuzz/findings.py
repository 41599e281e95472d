"""Keeping one example of each kind of fault that a fuzzer meets."""

import hashlib
import pickle
import traceback

from tests.fuzz.seeds import WORKSPACE


class Findings:
    def __init__(self, fuzzer):
        self.folder = WORKSPACE / "findings" / fuzzer
        self.folder.mkdir(parents=True, exist_ok=True)
        for earlier in self.folder.iterdir():
            earlier.unlink()

    def add(self, kind, details, case):
        path = self.folder / hashlib.sha256(kind.encode()).hexdigest()[:8]
        if not path.exists():
            path.write_bytes(pickle.dumps(case))
            print(f"FOUND {kind}: {details:.300}\n      kept in {path}", flush=True)

    def add_exception(self, error, case):
        *_, place = traceback.extract_tb(error.__traceback__)
        self.add(f"{type(error).__name__} at {place.filename}:{place.lineno}", str(error), case)

    def __len__(self):
        return len(list(self.folder.iterdir()))
