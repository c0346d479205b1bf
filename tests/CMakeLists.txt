# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The engine and its native tests. scripts/native drives this, and builds only what a command needs.
cmake_minimum_required(VERSION 3.18)
project(rxe_native_tests CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
option(CMAKE_UNITY_BUILD "Compile in batches, because the headers cost more than the code" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

find_package(GTest REQUIRED)
find_package(benchmark REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

get_filename_component(engine_folder ../core-cpp ABSOLUTE)
add_compile_options(-g1 -Wall -Wextra -Werror)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

set(asan -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
set(tsan -fsanitize=thread)
set(fast "")

# objects(NAME PATTERN OPTIONS...) compiles the files that match, in any subfolder.
function(objects name pattern)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${pattern})
    add_library(${name} OBJECT ${sources})
    target_include_directories(${name} PRIVATE ${engine_folder})
    target_compile_options(${name} PRIVATE ${ARGN})
endfunction()

# engine(NAME FOLDER OPTIONS...)
function(engine name folder)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*/*.cpp)
    add_library(${name} OBJECT ${sources})
    target_include_directories(${name} PRIVATE ${folder})
    target_compile_options(${name} PRIVATE -ffreestanding -fno-exceptions -fno-rtti ${ARGN})
endfunction()

# program(NAME FLAVOUR PARTS...) links parts with the native host of that flavour.
function(program name flavour)
    add_executable(${name})
    target_link_libraries(${name} ${ARGN} host-${flavour} ZLIB::ZLIB Threads::Threads)
    target_link_options(${name} PRIVATE ${${flavour}})
endfunction()

engine(engine-release ${engine_folder} -O2)
engine(engine-fast ${engine_folder} -O2 -DRXE_ASSERTS)
engine(engine-tsan ${engine_folder} -O1 -DRXE_ASSERTS ${tsan})
engine(engine-fuzz ${engine_folder} -O1 -DRXE_ASSERTS ${asan} -fsanitize=fuzzer-no-link)
engine(engine-coverage ${engine_folder} -O1 -fprofile-instr-generate -fcoverage-mapping)
engine(engine-asan ${engine_folder} -O1 -DRXE_ASSERTS ${asan})

objects(host-fast support/*.cpp -O2)
objects(host-tsan support/*.cpp -O1 ${tsan})
objects(host-asan support/*.cpp -O1 ${asan})

objects(unit-cases unit/*.cpp -O0 ${asan})
set_target_properties(unit-cases PROPERTIES UNITY_BUILD_BATCH_SIZE 8)
# It redefines a macro of the system's headers.
set_source_files_properties(unit/abi/layout_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
program(unit asan unit-cases engine-asan GTest::gtest_main)

objects(simulator-fast sim/*.cpp -O2)
objects(simulator-asan sim/*.cpp -O1 ${asan})
program(sim fast simulator-fast engine-fast)
program(sim-asan asan simulator-asan engine-asan)

objects(fuzz-arena fuzz/arena.cpp -O1 ${asan})
foreach(fuzzer packets rings verbs)
    objects(${fuzzer} fuzz/${fuzzer}.cpp -O1 ${asan})
    program(fuzz-${fuzzer} asan ${fuzzer} fuzz-arena engine-fuzz -fsanitize=fuzzer)
endforeach()

objects(thread-cases threads/*.cpp -O0 ${tsan})
program(threads tsan thread-cases engine-tsan GTest::gtest_main)

# It brings its own runtime for the instrumented engine.
objects(sharing-cases sharing/*.cpp -O0)
program(sharing fast sharing-cases engine-tsan GTest::gtest_main)

objects(benchmarks bench/native/*.cpp -O2)
program(bench fast benchmarks engine-release benchmark::benchmark)

# These put another engine under the same objects.
program(unit-coverage asan unit-cases engine-coverage GTest::gtest_main -fprofile-instr-generate)
program(sim-coverage asan simulator-asan engine-coverage -fprofile-instr-generate)
if(EXISTS ${CMAKE_BINARY_DIR}/mutant/core-cpp)
    engine(engine-mutant ${CMAKE_BINARY_DIR}/mutant/core-cpp -O1 -w)
    program(unit-mutant asan unit-cases engine-mutant GTest::gtest_main)
    program(sim-mutant fast simulator-fast engine-mutant)
endif()
