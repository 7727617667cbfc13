"""Time device="cuda" beside eager PyTorch, PyTorch under CUDA graphs and a JAX scan, on one GPU in one run.

    python benchmarks/gpu.py                     # every case
    python benchmarks/gpu.py "small mlp" --data DIR

It needs the [cuda] extra, and CUDA builds of PyTorch and JAX. Every library may use TensorFloat-32,
and each peer counts with the faster of that and bfloat16. The rest of the method is in doc/speed.md.
skdeep and PyTorch pay for capturing their graphs, and only skdeep for copying the rows to the GPU.
`--device cpu --rows 512 --epochs 1` only checks the script, and leaves out the graphs.
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("speed")))

from data import load
from recipes import Job, bare_loop, skdeep_model, whole_fit

LARGE = (2500, 2000, 1500, 1000, 500)
CASES = {
    "small mlp": Job("classifier", "mnist", (256, 128), 128, 20),
    "small autoencoder": Job("autoencoder", "mnist", (256, 32), 128, 10),
    "small rbm": Job("rbm", "mnist", (256,), 128, 20),
    "large mlp": Job("classifier", "mnist", LARGE, 256, 10),
    "large autoencoder": Job("autoencoder", "mnist", (*LARGE, 10), 256, 5),
    "large rbm": Job("rbm", "mnist", LARGE[:1], 256, 20),
}
PEERS = "eager", "graphs", "jax"


class Torch:
    """The loops of speed/peer_torch.py, cut into steps that a graph can capture. Weights return to the host."""

    def __init__(self, device, graphs):
        self.torch, self.peer = importlib.import_module("torch"), importlib.import_module("peer_torch")
        self.torch.set_float32_matmul_precision("high")
        self.device, self.graphs = device, graphs
        self.array = self.table = partial(self.torch.as_tensor, device=device)

    def layer_output(self, X, W, b, activation):
        return self.peer.layer_output(X, self.array(W), self.array(b), activation)

    def backprop(self, layers, X, y, batches, activations, loss, dropout, bfloat16):
        torch, layers = self.torch, [[self.array(a).clone().requires_grad_() for a in layer] for layer in layers]
        adam = torch.optim.Adam([array for layer in layers for array in layer], fused=True, capturable=self.graphs)

        def step(rows):
            adam.zero_grad()
            with torch.autocast(self.device, torch.bfloat16, enabled=bfloat16, cache_enabled=False):
                x = X[rows]
                for layer, activation in zip(layers, activations, strict=True):
                    x = self.peer.layer_output(x, *layer, activation)
                value = self.peer._LOSSES[loss](x, y[rows])
            value.backward()
            adam.step()

        self.repeat(step, batches)
        return [[array.detach().cpu() for array in layer] for layer in layers]

    def rbm(self, W, a, c, X, batches, rate, persistent):
        torch, n = self.torch, batches.shape[1]
        W, a, c, state = W.clone(), a.clone(), c.clone(), c.new_zeros(n, len(c))

        def step(rows):
            v = X[rows]
            h = torch.addmm(c, v, W).sigmoid_()
            v_model = torch.addmm(a, state, W.T).sigmoid_().bernoulli()
            h_model = torch.addmm(c, v_model, W).sigmoid_()
            W.addmm_(v.T, h, alpha=rate / n).addmm_(v_model.T, h_model, alpha=-rate / n)
            a.add_((v - v_model).mean(0), alpha=rate)
            c.add_((h - h_model).mean(0), alpha=rate)
            state.bernoulli_(h_model)

        self.repeat(step, batches)
        return W.cpu(), a.cpu(), c.cpu()

    def repeat(self, step, batches):
        if not self.graphs:
            for rows in batches:
                step(rows)
            return
        cuda, current = self.torch.cuda, batches[0].clone()
        cuda.synchronize()
        with cuda.stream(cuda.Stream()):  # PyTorch wants a few steps on a side stream before it captures one
            for rows in batches[:3]:
                step(rows)
        cuda.synchronize()
        with cuda.graph(graph := cuda.CUDAGraph()):
            step(current)
        for rows in batches[3:]:
            current.copy_(rows)
            graph.replay()
        cuda.synchronize()


def measure(runner, device, job):
    """Rows a second at the best of three seeds, and their mean quality."""
    if runner == "skdeep":
        prepare = partial(whole_fit, lambda job: skdeep_model(job).set_params(device=device))
    elif runner.startswith("jax"):
        os.environ["JAX_PLATFORMS"] = device  # or it would fall back to the CPU
        prepare = partial(bare_loop, importlib.import_module("peer_jax"), "bf16" in runner)
    else:
        prepare = partial(bare_loop, Torch(device, runner.startswith("graphs")), "bf16" in runner)
    (X, y, X_test, y_test), seconds, qualities = load(job.data), [], []
    X, y = X[: job.rows], y[: job.rows]
    for seed in 0, 0, 1, 2:  # the first run compiles
        train, start = prepare(job, X, y, seed), time.perf_counter()
        weights = train()
        seconds.append(time.perf_counter() - start)
        qualities.append(float(job.quality(weights, X_test, y_test)))
    return len(y) * job.epochs / min(seconds[1:]), sum(qualities[1:]) / 3


def in_a_process(runner, device, job):
    command = [sys.executable, __file__, "--measure", json.dumps([runner, device, job])]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def compare(jobs, device):
    peers = [peer for peer in PEERS if device == "cuda" or peer != "graphs"]
    print(
        f"| Case | skdeep | {' | '.join(peers)} | Lead over eager | Over the rest |\n"
        + "| --- " * (len(peers) + 4)
        + "|"
    )
    for name, job in jobs.items():
        formats = [""] if job.kind == "rbm" else ["", "-bf16"]
        ours = in_a_process("skdeep", device, job)
        eager, *rest = (max(in_a_process(peer + each, device, job) for each in formats) for peer in peers)
        cells = " | ".join(f"{rate / 1e3:,.1f} ({quality:.3g})" for rate, quality in (ours, eager, *rest))
        print(f"| {name} | {cells} | {ours[0] / eager[0]:.2f}x | {ours[0] / max(rest)[0]:.2f}x |", flush=True)
    print("\nThousands of rows a second, and in brackets the quality on held-out rows: nearer zero is better.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--data", help="a folder with mnist.npz")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--rows", type=int)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--measure", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.data:
        os.environ["SKDEEP_BENCHMARK_DATA"] = args.data
    if args.measure:
        print(json.dumps(measure(*args.measure[:2], Job(*args.measure[2]))))
    else:
        changes = {name: value for name in ("rows", "epochs") if (value := getattr(args, name))}
        compare({name: CASES[name]._replace(**changes) for name in args.cases}, args.device)
