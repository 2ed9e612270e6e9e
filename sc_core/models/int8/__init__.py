"""Causal language models in 8 bits on ONNX Runtime, which is the fastest engine on a CPU.

From the bottom up:

    quantizing.py   a linear layer's weights as integers
    graph.py        an ONNX graph and its file of weights
    llama.py        a Llama-shaped network as such graphs
    runtime.py      opening a graph
    model.py        running the graphs, with a cache of what was read last
    converting.py   what the rest of the program calls
"""
