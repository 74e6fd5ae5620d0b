# The options of the builds that are only for tests; see docs/testing.md.
if(STOCKADE_SANITIZE)
    # A pattern in locals brings out a missing initialiser, which a release's zeros would hide.
    add_compile_options(-DSTOCKADE_SANITIZE -O1 -gline-tables-only -fno-omit-frame-pointer
                        -fsanitize=address,undefined -fno-sanitize-recover=all
                        -ftrivial-auto-var-init=pattern -U_FORTIFY_SOURCE)
    add_link_options(-fsanitize=address,undefined)
endif()

if(STOCKADE_FUZZ)
    add_compile_options(-fsanitize=fuzzer-no-link)
endif()

if(STOCKADE_COVERAGE)
    # With relocation the counters live in a shared file, so they survive confinement and SIGKILL.
    set(COUNTING_OPTIONS -fprofile-instr-generate -fcoverage-mapping -fprofile-update=atomic
                         -mllvm -runtime-counter-relocation)
    add_compile_options(-O1 -g0 ${COUNTING_OPTIONS})
    add_link_options(-fprofile-instr-generate)
    # Our processes have no environment in which to name that file.
    file(CONFIGURE OUTPUT profile_name.c
         CONTENT "__attribute__((weak))
char __llvm_profile_filename[] = \"@STOCKADE_COVERAGE@/%c%m.profraw\";\n")
    add_library(profile_name STATIC ${CMAKE_BINARY_DIR}/profile_name.c)
    link_libraries(-Wl,--whole-archive profile_name -Wl,--no-whole-archive)
endif()
