/* Stands in for the runtime's debugging library. It crashes as it starts, or with SPIN never ends. */

int DllMain(void *library, unsigned reason, const volatile int *nothing);
int CLRDataCreateInstance(void);

int DllMain(void *library, unsigned reason, const volatile int *nothing)
{
#ifdef SPIN
	while (library)
		continue;
#endif
	return library && *nothing == (int)reason;
}

int CLRDataCreateInstance(void)
{
	return -1;
}
