"""A model as its author keeps it, beside the training code. Under torch, this file writes `checkpoint.pt`."""

import torch
import torch.nn.functional as F
from torch import nn


class Net(nn.Module):
    def __init__(self, classes=10):
        super().__init__()
        self.conv = nn.Conv2d(1, 4, 3)
        self.norm = nn.BatchNorm2d(4)
        self.head = nn.Linear(4 * 3 * 3, classes)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.norm(self.conv(x))), 2)
        return F.log_softmax(self.head(x.view(x.size(0), -1)), dim=1)


def train(model, batches):
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    for x, labels in batches:
        optimiser.zero_grad()
        F.nll_loss(model(x), labels).backward()
        optimiser.step()
    return optimiser


if __name__ == "__main__":
    torch.manual_seed(0)
    net = Net(classes=3)
    optimiser = train(net, [(torch.randn(2, 1, 8, 8), torch.tensor([0, 2]))])
    torch.save({"epoch": 1, "model": net.state_dict(), "optimiser": optimiser.state_dict()}, "checkpoint.pt")
    print(net.eval()(torch.ones(1, 1, 8, 8)).tolist())
