cmake_minimum_required(VERSION 3.18)
project(stockade VERSION 0.1.0 LANGUAGES C ASM)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g") # Assertions stay on: they guard the kernel's invariants.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
string(APPEND CMAKE_EXE_LINKER_FLAGS " -pie") # Early, so that a target's -static-pie overrides it.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})

option(STOCKADE_TESTS "Build the tests" ON)
option(STOCKADE_SANITIZE "Build with ASan, UBSan and fault injection, for tests; needs clang" OFF)
option(STOCKADE_FUZZ "As STOCKADE_SANITIZE, with the fuzz targets for libFuzzer" OFF)
set(STOCKADE_COVERAGE "" CACHE PATH "Where to count the lines that run; see scripts/coverage")
if(STOCKADE_FUZZ)
    set(STOCKADE_SANITIZE ON)
endif()
if((STOCKADE_SANITIZE OR STOCKADE_COVERAGE) AND NOT CMAKE_C_COMPILER_ID STREQUAL Clang)
    message(FATAL_ERROR "This build needs clang; configure a new directory with CC=clang")
endif()

include_directories(${CMAKE_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE STOCKADE_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Werror -fstack-protector-strong -fno-strict-aliasing
                    -ffunction-sections -fdata-sections)
if(CMAKE_C_COMPILER_ID STREQUAL Clang)
    add_compile_options(-Wno-missing-field-initializers) # It also flags nested ones, unlike gcc.
endif()
add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack,--gc-sections,--as-needed)

# These run as guests, so they come before the options for Stockade's own code.
enable_testing()
if(STOCKADE_TESTS)
    add_subdirectory(syscall-tests)
    add_subdirectory(tests/tools)
    add_subdirectory(bench)
endif()

include(cmake/instrumentation.cmake)
if(NOT STOCKADE_SANITIZE AND NOT STOCKADE_COVERAGE)
    include(cmake/hardening.cmake)
    include(cmake/link_time.cmake)
endif()
foreach(part abi base store platform gofer egress sentry cli packaging)
    add_subdirectory(${part})
endforeach()
if(STOCKADE_SANITIZE)
    add_subdirectory(tests/probe)
endif()
if(STOCKADE_TESTS)
    add_compile_options(-U_FORTIFY_SOURCE) # Tests drop results on purpose.
    add_subdirectory(tests)
endif()
