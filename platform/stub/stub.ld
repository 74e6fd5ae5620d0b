/* Two segments and nothing else, so that the stub is quick to start and to fork. */
ENTRY(_start)
PHDRS {
    text PT_LOAD FILEHDR PHDRS FLAGS(5);
    data PT_LOAD FLAGS(6);
    stack PT_GNU_STACK FLAGS(6);
}
SECTIONS {
    . = 512; /* Room for the headers, after which the text needs no padding. */
    .text : {
        HIDDEN(stub_image_start = . - 512);
        *(.text .text.*)
        HIDDEN(stub_text_end = .);
    } :text
    .rodata : { *(.rodata .rodata.*) } :text
    .dynsym : { *(.dynsym) } :text
    .dynstr : { *(.dynstr) } :text
    .gnu.hash : { *(.gnu.hash) } :text
    .rela.dyn : { *(.rela.*) } :text
    . = ALIGN(4096);
    .data : {
        *(.data .data.* .bss .bss.*)
    } :data
    .dynamic : {
        *(.dynamic)
        HIDDEN(stub_image_end = .);
    } :data
    /DISCARD/ : { *(.eh_frame .note.* .comment .hash) }
}
ASSERT(SIZEOF(.rela.dyn) == 0, "the stub cannot have relocations")
ASSERT(ABSOLUTE(stub_image_start) == 0, "the image must start at a page")
