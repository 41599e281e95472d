"""Other builds, processors and Pythons. These tests are heavy, and need Linux."""
