# A user's project. `cmake --build BUILD --target check` runs its programs, and needs no GPU.
cmake_minimum_required(VERSION 3.16)
project(kcache_user C)
option(WITH_CXX "Build the C++ program too" ON)

find_package(kcache 0.6 REQUIRED)

add_executable(hello_c hello.c)
target_link_libraries(hello_c PRIVATE kcache::kcache)
add_custom_target(check COMMAND kcache::cli --version COMMAND "${kcache_EXECUTABLE}" --version COMMAND hello_c VERBATIM)

if(WITH_CXX)
    enable_language(CXX)
    add_executable(hello_cxx hello.cpp)
    target_compile_features(hello_cxx PRIVATE cxx_std_17)
    target_link_libraries(hello_cxx PRIVATE kcache::kcache)
    add_custom_command(TARGET check POST_BUILD COMMAND hello_cxx VERBATIM)
endif()
