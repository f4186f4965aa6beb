"""ResNet-18 (He et al., 2016) with timm's ImageNet weights and a fitted head. It times its own passes."""

import atexit
import os
import time
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression
from torch import nn

SPENT = {"passes": 0, "seconds": 0.0, "since": 0.0}
if "RESNET_TIMES" in os.environ:
    atexit.register(lambda: Path(os.environ["RESNET_TIMES"]).write_text(f"{SPENT['passes']} {SPENT['seconds']:.3f}"))


def start(*_):
    SPENT["since"] = time.process_time()


def stop(rows):
    SPENT["passes"] += len(rows)
    SPENT["seconds"] += time.process_time() - SPENT["since"]


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        shortcut = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*shortcut * (stride > 1))

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class ResNet18(nn.Module):
    """It takes grey images from 0 to 1, and does its own normalising."""

    def __init__(self):
        super().__init__()
        self.conv1, self.bn1, self.fc = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), nn.Linear(512, 1000)
        for number, (inputs, outputs) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
            blocks = Block(inputs, outputs, outputs // inputs), Block(outputs, outputs, 1)
            self.add_module(f"layer{number}", nn.Sequential(*blocks))

    def features(self, grey):
        mean, sd = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]
        x = nn.functional.max_pool2d(self.bn1(self.conv1((grey - mean) / sd)).relu(), 3, 2, 1)
        return self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3))

    def forward(self, grey):
        start()
        logits = self.fc(self.features(grey))
        stop(grey)
        if grey.requires_grad:
            logits.register_hook(start)
            grey.register_hook(stop)
        return logits


def with_fitted_head(images, labels):
    network = ResNet18().eval()
    network.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    with torch.no_grad():
        features = torch.cat([network.features(batch) for batch in torch.tensor(images).split(8)])
    head, network.fc = LogisticRegression(C=0.3, max_iter=1000).fit(features, labels), nn.Linear(512, 1)
    network.fc.load_state_dict({"weight": torch.tensor(head.coef_), "bias": torch.tensor(head.intercept_)})
    return network.eval()
