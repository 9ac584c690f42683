"""The one evaluator: next-event and horizon scores, beside baselines."""
