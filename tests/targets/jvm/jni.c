/* The native methods of shop.Doomed. */
#include <jni.h>

void Java_shop_Doomed_store(JNIEnv *env, jclass class);
jint Java_shop_Doomed_divide(JNIEnv *env, jclass class, jint total, jint parts);
void Java_shop_Doomed_giveUp(JNIEnv *env, jclass class);

static int *volatile nowhere;

static __attribute__((noinline)) void write_record(void)
{
	*nowhere = 1;
}

void Java_shop_Doomed_store(JNIEnv *env __attribute__((unused)), jclass class __attribute__((unused)))
{
	write_record();
}

jint Java_shop_Doomed_divide(JNIEnv *env __attribute__((unused)), jclass class __attribute__((unused)),
			     jint total, jint parts)
{
	return total / parts;
}

void Java_shop_Doomed_giveUp(JNIEnv *env, jclass class __attribute__((unused)))
{
	(*env)->FatalError(env, "the ledger is torn");
}
