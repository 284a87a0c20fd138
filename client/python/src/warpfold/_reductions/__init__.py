"""What a reduction is, wherever it runs: its operations, keywords, checks and results.

Nothing here knows of gRPC or Protobuf. A way of running reductions derives from `Operations`,
checks each call with `Reduction.of`, and answers with `Results`.
"""
