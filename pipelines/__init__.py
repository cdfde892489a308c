"""The command, the spark-submit jobs, the run that chains the layers, audit and demo."""
