"""What ATC, Huawei's converter, makes of ONNX nodes. parsers.json and quirks.py hold the facts."""
