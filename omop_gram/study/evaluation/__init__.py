"""How well a model predicts, beside the baselines and beside the model that it would replace."""
