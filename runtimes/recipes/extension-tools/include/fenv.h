/* WebAssembly's arithmetic raises no flags. These are the ones that a library raises itself, as numpy does when an
 * integer overflows or is divided by zero. */
#ifndef _FENV_H
#define _FENV_H
#ifdef __cplusplus
extern "C" {
#endif

#define FE_INVALID 1
#define FE_DIVBYZERO 4
#define FE_OVERFLOW 8
#define FE_UNDERFLOW 16
#define FE_INEXACT 32
#define FE_ALL_EXCEPT 61
#define FE_TONEAREST 0
#define FE_DFL_ENV ((const fenv_t *)-1)

typedef unsigned long fexcept_t;
typedef struct {
	unsigned long __unused;
} fenv_t;

__attribute__((weak)) int __raised_flags;

static inline int feclearexcept(int flags)
{
	__raised_flags &= ~flags;
	return 0;
}

static inline int feraiseexcept(int flags)
{
	__raised_flags |= flags;
	return 0;
}

static inline int fetestexcept(int flags)
{
	return __raised_flags & flags;
}

int fegetexceptflag(fexcept_t *, int);
int fesetexceptflag(const fexcept_t *, int);
int fegetround(void);
int fesetround(int);
int fegetenv(fenv_t *);
int feholdexcept(fenv_t *);
int fesetenv(const fenv_t *);
int feupdateenv(const fenv_t *);

#ifdef __cplusplus
}
#endif
#endif
