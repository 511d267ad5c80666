/* The bookkeeping that LLVM's lowering of setjmp calls for. The jump itself is in ../stacks. */
#include <setjmp.h>
#include <signal.h>

#include "shim.h"

KEPT uintptr_t __THREW__;
KEPT int __threwValue;
static int jump_value;

KEPT void setTempRet0(int value)
{
	jump_value = value;
}

KEPT int getTempRet0(void)
{
	return jump_value;
}

KEPT void __wasm_setjmp(jmp_buf buffer, unsigned label, void *frame)
{
	buffer->__frame = frame;
	buffer->__label = label;
}

KEPT unsigned __wasm_setjmp_test(jmp_buf buffer, void *frame)
{
	return buffer->__frame == frame ? buffer->__label : 0;
}

struct __jmp_buf_tag *__shim_note_mask(jmp_buf buffer, int save)
{
	buffer->__restores_mask = save;
	if (save) host(SYS_rt_sigprocmask, SIG_SETMASK, 0, buffer->__mask, sizeof buffer->__mask);
	return buffer;
}
