/* glibc leaves the sharp s as it is. The linker sends calls of towupper here. */
#include <wctype.h>

wint_t __real_towupper(wint_t character);

wint_t __wrap_towupper(wint_t character)
{
	return character == 0xdf ? character : __real_towupper(character);
}
