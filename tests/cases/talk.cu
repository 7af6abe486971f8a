extern "C" __global__ void say(int first, int count) {
  for (int i = 0; i < count; i++) printf("line %d\n", first + i);
}

extern "C" __global__ void insist(int value) {
  printf("checking %d\n", value);
  assert(value > 0);
}
