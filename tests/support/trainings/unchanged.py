"""Scripts that know nothing of Trainboard: `unchanged.py trainer mlflow|wandb`, or `unchanged.py others`."""

import sys

import torch

torch.set_num_threads(1)
torch.manual_seed(0)


def trainer(tracker):
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

    data = [{"input_ids": row, "labels": row} for row in torch.randint(0, 4, (64, 8)).tolist()]
    sizes = {"vocab_size": 16, "n_positions": 8, "n_embd": 8, "n_layer": 1, "n_head": 1}
    steps = {"max_steps": 12, "logging_steps": 2, "eval_strategy": "steps", "eval_steps": 4, "save_strategy": "no"}
    arguments = TrainingArguments("out", run_name="tiny", report_to=tracker.split(","), use_cpu=True, **steps)
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    training = Trainer(model, arguments, train_dataset=data, eval_dataset=data[:8])
    training.train()
    training.save_state()


def others():
    import keras
    import lightning
    import mlflow
    from lightning.pytorch.loggers import MLFlowLogger
    from sklearn.linear_model import LogisticRegression

    class Line(lightning.LightningModule):
        def __init__(self, rate):
            super().__init__()
            self.save_hyperparameters()
            self.layer = torch.nn.Linear(2, 1)

        def training_step(self, batch, _):
            self.log("train_loss", loss := self.layer(batch).square().mean())
            return loss

        def validation_step(self, batch, _):
            self.log("val_loss", self.layer(batch).square().mean())

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), self.hparams.rate)

    inputs = torch.randn(16, 2)
    batches, labels = torch.utils.data.DataLoader(inputs, 4), (inputs[:, 0] > 0).long().numpy()
    logger = MLFlowLogger("lines", "lightning", log_model=True)
    lightning.Trainer(max_epochs=3, logger=logger, log_every_n_steps=1, accelerator="cpu").fit(
        Line(0.1), batches, batches
    )

    mlflow.set_experiment("lines")
    mlflow.sklearn.autolog()
    with mlflow.start_run(run_name="scikit-learn"):
        LogisticRegression(C=0.5).fit(inputs.numpy(), labels)
    mlflow.keras.autolog(log_models=False)
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    with mlflow.start_run(run_name="keras"):
        model.fit(inputs.numpy(), labels, epochs=3, validation_split=0.25, verbose=0)


{"trainer": trainer, "others": others}[sys.argv[1]](*sys.argv[2:])
