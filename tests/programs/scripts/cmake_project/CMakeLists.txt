cmake_minimum_required(VERSION 3.24)
project(sums LANGUAGES CXX CUDA)
find_package(CUDAToolkit REQUIRED)

add_executable(sums main.cpp scan.cu weight.cu)
set_target_properties(sums PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
target_link_libraries(sums PRIVATE CUDA::cudart_static)
