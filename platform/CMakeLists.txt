add_executable(stockade-stub stub/entry.S stub/answers.c stub/boot.c stub/commands.c stub/futexes.c
               stub/handoff.c stub/loans.c stub/thread.c stub/trap.c ../abi/syscall_args.c)
# These replace the project's options: the stub has no libc, no thread pointer and no FPU.
set_target_properties(stockade-stub PROPERTIES
    COMPILE_OPTIONS "-Wall;-Wextra;-Werror;-O2;-ffreestanding;-fno-stack-protector;-fno-strict-aliasing;-fno-sanitize=all;-U_FORTIFY_SOURCE;-fvisibility=hidden;-mgeneral-regs-only;-mno-red-zone;-fcf-protection=none;-fno-asynchronous-unwind-tables;$<$<C_COMPILER_ID:Clang>:-Wno-gnu-variable-sized-type-not-at-end>"
    LINK_OPTIONS "-nostdlib;-static-pie;-fno-sanitize=all;LINKER:--build-id=none,--hash-style=gnu;-T${CMAKE_CURRENT_SOURCE_DIR}/stub/stub.ld"
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/stub/stub.ld)

file(GLOB sources CONFIGURE_DEPENDS *.c seccomp/*.c ptrace/*.c x86_64/*.c)
add_library(platform STATIC ${sources})
target_link_libraries(platform PUBLIC base)
add_dependencies(platform stockade-stub)
add_host_filter(platform guest ${CMAKE_CURRENT_SOURCE_DIR}/stub/host_rules.c)
