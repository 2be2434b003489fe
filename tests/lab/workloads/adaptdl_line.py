"""The same line, with AdaptDL's rendezvous, loader and AdaptiveDataParallel."""

import time

import adaptdl.torch
import torch

adaptdl.torch.init_process_group("gloo")
x = torch.tensor([[1.0], [2.0]])
layer = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(layer.parameters(), lr=0.25)
model = adaptdl.torch.AdaptiveDataParallel(layer, optimizer)
loader = adaptdl.torch.AdaptiveDataLoader(torch.utils.data.TensorDataset(x, 3 * x + 1), batch_size=2)
for _ in adaptdl.torch.remaining_epochs_until(600):
    for inputs, targets in loader:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()
print(f"trained: y = {layer.weight.item():.3f}x + {layer.bias.item():.3f}", flush=True)
time.sleep(10)  # AdaptDL deletes a finished job's pods, and their logs with them
