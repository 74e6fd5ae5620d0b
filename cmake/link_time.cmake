# Optimises the programs on a system call's path across their files. The objects hold machine code
# too, which keeps all other links quick; only gcc can do that.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND NOT CMAKE_BUILD_TYPE STREQUAL Debug)
    set(target $<TARGET_PROPERTY:NAME>)
    set(is_program $<IN_LIST:${target},stockade-sentry$<SEMICOLON>stockade-gofer>)
    string(JOIN $<SEMICOLON> libraries abi base store platform sentry)
    set(is_part $<OR:${is_program},$<IN_LIST:${target},${libraries}>>)
    add_compile_options($<${is_part}:-flto> $<${is_part}:-ffat-lto-objects>)
    add_link_options($<IF:${is_program},-flto=auto,-fno-lto>)
endif()
