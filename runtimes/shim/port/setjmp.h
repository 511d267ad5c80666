/* LLVM lowers only the names setjmp and longjmp, so the variants are macros over those. */
#ifndef _SETJMP_H
#define _SETJMP_H

typedef struct __jmp_buf_tag {
	void *__frame;
	unsigned __label;
	int __restores_mask;
	unsigned long __mask[1];
} jmp_buf[1], sigjmp_buf[1];

int setjmp(jmp_buf) __attribute__((returns_twice));
void longjmp(jmp_buf, int) __attribute__((noreturn));
struct __jmp_buf_tag *__shim_note_mask(jmp_buf, int);

#define setjmp(buffer) setjmp(__shim_note_mask(buffer, 0))
#define sigsetjmp(buffer, save) (setjmp)(__shim_note_mask(buffer, save))
#define _setjmp(buffer) setjmp(buffer)
#define _longjmp longjmp
#define siglongjmp longjmp

#endif
