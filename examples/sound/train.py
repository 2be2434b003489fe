"""Trains a linear regression with DistributedDataParallel. The operator tells each rank where the others are."""

import time

import torch

torch.distributed.init_process_group("gloo")
rank, ranks = torch.distributed.get_rank(), torch.distributed.get_world_size()
x = torch.randn(256, 1, generator=torch.Generator().manual_seed(rank))  # each rank has its own share of the data
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for step in range(1, 41):
    optimizer.zero_grad()
    loss = torch.nn.functional.mse_loss(model(x), 3 * x + 1)
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.6f}", flush=True)
    time.sleep(0.25)  # so that there is time to watch

print(f"{ranks} ranks trained y = {model.module.weight.item():.1f}x + {model.module.bias.item():.1f}")
torch.distributed.destroy_process_group()
