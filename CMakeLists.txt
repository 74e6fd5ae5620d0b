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
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})

option(STOCKADE_TESTS "Build the tests" ON)
option(STOCKADE_FUZZ "Build the fuzz targets for libFuzzer; needs clang" OFF)

include_directories(${CMAKE_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE STOCKADE_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Werror -fstack-protector-strong -fno-strict-aliasing
                    -ffunction-sections -fdata-sections)
if(CMAKE_C_COMPILER_ID STREQUAL Clang)
    add_compile_options(-Wno-missing-field-initializers) # It also flags nested ones, unlike gcc.
endif()
add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack,--gc-sections,--as-needed)

if(STOCKADE_FUZZ)
    add_compile_options(-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
                        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=address,undefined)
endif()

enable_testing()
foreach(part abi base store platform gofer egress sentry cli packaging tests syscall-tests bench)
    if(EXISTS ${CMAKE_SOURCE_DIR}/${part}/CMakeLists.txt)
        if(STOCKADE_TESTS OR NOT part MATCHES "tests|bench")
            add_subdirectory(${part})
        endif()
    endif()
endforeach()
