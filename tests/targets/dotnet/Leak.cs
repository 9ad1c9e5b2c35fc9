// A loop that allocates 128 MB, sets its only variable to null, and waits. It answers each line with its heap's size.
using System;
using System.Threading;

namespace Shop;

static class Program
{
    static readonly AutoResetEvent wanted = new(false), done = new(false);

    static int Hash(byte[] bytes)
    {
        int hash = 0;
        for (int i = 0; i < bytes.Length; i += 4096)
            hash = hash * 31 + bytes[i];
        return hash;
    }

    static void Run()
    {
        while (true) {
            byte[] b = new byte[128 * 1024 * 1024];
            int hash = Hash(b);
            b = null;
            WaitHandle.SignalAndWait(done, wanted); // wait
            GC.KeepAlive(hash);
        }
    }

    static void Main()
    {
        var worker = new Thread(Run) { Name = "worker", IsBackground = true };
        worker.Start();
        do {
            done.WaitOne();
            while (!worker.ThreadState.HasFlag(ThreadState.WaitSleepJoin))
                Thread.Sleep(1);
            Console.WriteLine(GC.GetTotalMemory(true));
        } while (Console.ReadLine() != null && wanted.Set());
    }
}
