"""The workspace: the event store, published tables, MLflow tracking and the registry."""
