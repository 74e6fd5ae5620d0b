add_library(abi STATIC syscall_table.c syscall_args.c)
