# Finishes in a namespace with no mesh. Where sidecars are injected, both pods are Running and never meet.
apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata:
  name: paddle
spec:
  paddleReplicaSpecs:
    Worker:
      replicas: 2
      restartPolicy: OnFailure
      template:
        spec:
          terminationGracePeriodSeconds: 1
          containers:
            - name: paddle
              image: lab.invalid/paddle
              imagePullPolicy: IfNotPresent
              command: [sh, -c, 'printf %s "$0" >/tmp/train.py && exec python -m paddle.distributed.launch --log_dir /tmp/log /tmp/train.py']
              args:
                - |
                  import paddle
                  paddle.distributed.init_parallel_env()
                  x = paddle.to_tensor([[paddle.distributed.get_rank() + 1.0]])
                  model = paddle.DataParallel(paddle.nn.Linear(1, 1))
                  optimizer = paddle.optimizer.SGD(0.25, parameters=model.parameters())
                  for step in range(301):
                      optimizer.clear_grad()
                      loss = paddle.nn.functional.mse_loss(model(x), 3 * x + 1)
                      loss.backward()
                      optimizer.step()
                      if step % 100 == 0:
                          print(f"step {step} loss {loss.item():.6f}", flush=True)
