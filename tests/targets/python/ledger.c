/* An extension for every CPython from 3.10. It calls back, works without the GIL, and has two bugs. */
#define Py_LIMITED_API 0x030a0000
#include <Python.h>

static int *volatile nowhere;

static PyObject *ledger_visit(PyObject *module, PyObject *callback)
{
	(void)module;
	return PyObject_CallNoArgs(callback);
}

static PyObject *ledger_sum(PyObject *module, PyObject *rounds)
{
	(void)module;
	long count = PyLong_AsLong(rounds);
	PyThreadState *state = PyEval_SaveThread();
	for (volatile long i = 0; i < count; i++)
		continue;
	PyEval_RestoreThread(state);
	return PyLong_FromLong(count);
}

static PyObject *ledger_read(PyObject *module, PyObject *unused)
{
	(void)module, (void)unused;
	return PyLong_FromLong(*nowhere);
}

static PyObject *ledger_write(PyObject *module, PyObject *unused)
{
	(void)module, (void)unused;
	*nowhere = 1;
	return PyLong_FromLong(0);
}

static PyMethodDef methods[] = {
	{ "visit", ledger_visit, METH_O, NULL },
	{ "sum", ledger_sum, METH_O, NULL },
	{ "read", ledger_read, METH_NOARGS, NULL },
	{ "write", ledger_write, METH_NOARGS, NULL },
	{ NULL, NULL, 0, NULL },
};

PyMODINIT_FUNC PyInit_ledger(void);
PyMODINIT_FUNC PyInit_ledger(void)
{
	static PyModuleDef definition = { PyModuleDef_HEAD_INIT, .m_name = "ledger", .m_methods = methods };
	return PyModule_Create(&definition);
}
