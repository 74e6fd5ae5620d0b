# What a release adds to PIE, RELRO and stack protectors. tests/e2e/test_hardening.py looks for it.
include(CheckCCompilerFlag)

add_compile_options(-fstack-clash-protection)
if(NOT CMAKE_BUILD_TYPE STREQUAL Debug) # It needs optimisation.
    add_compile_options(-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3 -Wno-cpp) # An old libc makes it 2.
endif()

check_c_compiler_flag(-ftrivial-auto-var-init=zero CAN_ZERO_LOCALS)
if(CAN_ZERO_LOCALS)
    add_compile_options(-ftrivial-auto-var-init=zero)
else()
    message(WARNING "Locals will not be zeroed; that needs gcc 12 or clang 16")
endif()
