"""Options for XLA, chosen by measurement. Each platform ignores those of the others."""

import os

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

OPTIONS: dict[str, int | str] = {
    # XLA compiles 32 pieces side by side, and each piece has a fixed cost.
    "xla_cpu_parallel_codegen_split_count": min(CORES, 32),
    # cuBLAS multiplies our shapes as fast as Triton's kernels do, and these take seconds to tune.
    "xla_gpu_enable_triton_gemm": False,
}

# A whole loop becomes one CUDA graph, so that no epoch waits for the host.
LOOP_OPTIONS = OPTIONS | {
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUSTOM_CALL,CONDITIONAL,WHILE",
    "xla_gpu_graph_min_graph_size": 1,
}
