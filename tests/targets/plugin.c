/* A library for burner to load. WORK is the name of its busy function. */
#include "target.h"

static int *volatile nowhere;

KEEP static void WORK(void)
{
	SPIN(20000);
}

void plugin_entry(void)
{
	WORK();
}

void plugin_crash(int number)
{
	*nowhere = number;
}
