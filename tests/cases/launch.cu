// Kernels for the launch tests. tests/fake_driver/kernels.c does the same on the CPU.

// Says that it has started, and runs until it is told to stop.
extern "C" __global__ void hold(volatile int *flags) {
  flags[1] = 1;
  __threadfence_system();
  while (!flags[0]) {}
}

// The result depends on the order of the launches.
extern "C" __global__ void fold(unsigned *sum, unsigned value) { *sum = *sum * 31 + value; }

struct Page { unsigned char bytes[3000]; };
extern "C" __global__ void fold_page(unsigned *sum, Page page) {
  for (unsigned char byte : page.bytes) *sum = *sum * 31 + byte;
}

extern "C" __global__ void shape(unsigned *out) {
  unsigned dynamic_shared, cluster_blocks = 1;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(dynamic_shared));
#if __CUDA_ARCH__ >= 900
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(cluster_blocks));
#endif
  unsigned all[] = {gridDim.x,  gridDim.y,  gridDim.z,      blockDim.x,
                    blockDim.y, blockDim.z, dynamic_shared, cluster_blocks};
  for (int i = 0; i < 8; i++) out[i] = all[i];
}
