"""The same line, with DistributedDataParallel under torchrun."""

import torch

torch.distributed.init_process_group("gloo")
x = torch.tensor([[torch.distributed.get_rank() + 1.0]])
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.25)
for _ in range(600):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(x), 3 * x + 1).backward()
    optimizer.step()
print(f"trained: y = {model.module.weight.item():.3f}x + {model.module.bias.item():.3f}", flush=True)
torch.distributed.destroy_process_group()
