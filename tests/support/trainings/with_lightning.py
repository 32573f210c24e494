"""Trains with Lightning: `with_lightning.py FOLDER [--resume FILE] [--crash EPOCH] [--ranks N] [--test FILE]`."""

import argparse

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

import trainboard

parser = argparse.ArgumentParser()
parser.add_argument("folder")
parser.add_argument("--resume")
parser.add_argument("--test")
parser.add_argument("--crash", type=int)
parser.add_argument("--ranks", type=int, default=1)
options = parser.parse_args()


class Line(lightning.LightningModule):
    def __init__(self, lr=0.05, optimiser=None):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(2, 1)

    def loss(self, batch):
        return (self.layer(batch)[:, 0] - batch.sum(1)).square().mean()

    def training_step(self, batch, index):
        assert self.current_epoch != options.crash, "a bad batch"
        self.log("train_loss", loss := self.loss(batch))
        return loss

    def validation_step(self, batch, index):
        self.log("val_loss", self.loss(batch), on_step=True, on_epoch=True)

    def test_step(self, batch, index):
        self.log("test_loss", self.loss(batch))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr)


lightning.seed_everything(0)
data = torch.utils.data.DataLoader(torch.randn(40, 2), batch_size=4)
trainer = lightning.Trainer(
    logger=[trainboard.LightningLogger(project="ocr"), CSVLogger(options.folder, "csv")],
    callbacks=[ModelCheckpoint(monitor="val_loss_epoch", save_top_k=2, save_last=True)],
    default_root_dir=options.folder,
    max_epochs=4,
    log_every_n_steps=5,
    accelerator="cpu",
    devices=options.ranks,
    enable_progress_bar=False,
)
model = Line(optimiser={"name": "sgd"})
if options.crash:
    trainer.validate(model, data)
if not options.test:
    trainer.fit(model, data, data, ckpt_path=options.resume)
trainer.test(model, data, ckpt_path=options.test)
