# A sound TrainJob of two ranks. It needs no image of yours: the runtime brings PyTorch, and the script is here.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: first-trainjob
spec:
  runtimeRef: {name: torch-distributed}
  trainer:
    numNodes: 2
    numProcPerNode: 1
    resourcesPerNode:
      requests: {cpu: 250m, memory: 768Mi}
    command:
      - torchrun
      - --no-python
      - python
      - -c
      - |
        import torch
        torch.distributed.init_process_group("gloo")
        rank, ranks = torch.distributed.get_rank(), torch.distributed.get_world_size()
        x = torch.randn(256, 1, generator=torch.Generator().manual_seed(rank))
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(1, 41):
            optimizer.zero_grad()
            loss = torch.nn.functional.mse_loss(model(x), 3 * x + 1)
            loss.backward()
            optimizer.step()
            print(f"step {step} loss {loss.item():.6f}", flush=True)
        print(f"{ranks} ranks trained y = {model.module.weight.item():.1f}x + {model.module.bias.item():.1f}")
        torch.distributed.destroy_process_group()
