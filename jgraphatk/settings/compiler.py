"""Options for XLA's GPU compiler, chosen by measurement. Other platforms ignore them."""

# cuBLAS multiplies our shapes as fast as Triton's kernels do, and these take seconds to tune.
OPTIONS = {"xla_gpu_enable_triton_gemm": False}

# A whole loop becomes one CUDA graph, so that no epoch waits for the host.
LOOP_OPTIONS = OPTIONS | {
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUSTOM_CALL,CONDITIONAL,WHILE",
    "xla_gpu_graph_min_graph_size": 1,
}
