/* A library whose symbol is redefined. Padded, its tables fill whole pages before its code. */
int answer(void)
{
    return 1;
}

#ifdef PADDED
__asm__(".data\n"
        ".globl padding\n"
        "padding: .rept 4000\n" /* a relocation each */
        ".quad padding\n"
        ".endr\n"
        ".text");
extern int puts(const char *);
int say(const char *text)
{
    return puts(text) + 1; /* gives it a last table, of calls */
}
#endif
