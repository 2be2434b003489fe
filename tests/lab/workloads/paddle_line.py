"""The same line, with Paddle's DataParallel under its launcher."""

import paddle

paddle.distributed.init_parallel_env()
x = paddle.to_tensor([[paddle.distributed.get_rank() + 1.0]])
layer = paddle.nn.Linear(1, 1)
model = paddle.DataParallel(layer)
optimizer = paddle.optimizer.SGD(0.25, parameters=model.parameters())
for _ in range(600):
    optimizer.clear_grad()
    paddle.nn.functional.mse_loss(model(x), 3 * x + 1).backward()
    optimizer.step()
print(f"trained: y = {layer.weight.item():.3f}x + {layer.bias.item():.3f}", flush=True)
