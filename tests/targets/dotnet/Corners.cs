// Variables and awaits that a debugger easily gets wrong. Each thread and task waits for ever.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Shop;

class ByLongName;
class ByElement;
class ByDissolved;
class ByPromoted;

[InlineArray(8)] struct Eight { object element; }
struct Wordy { public object AFieldWhoseNameGoesOnAndOnForFarLongerThanAnyoneWouldWantToTypeItOut; public int Last; }
struct Counter
{
    public long Count;
    [MethodImpl(NoInlining)] public void Rest() { Program.Park(); Count++; }
}

static class Program
{
    static readonly SemaphoreSlim arrived = new(0);
    static readonly TaskCompletionSource never = new();

    static void Start(ThreadStart work)
    {
        new Thread(work) { IsBackground = true }.Start();
        arrived.Wait();
    }

    [MethodImpl(NoInlining)]
    public static void Park()
    {
        arrived.Release();
        Thread.Sleep(-1);
    }

    [MethodImpl(NoInlining)] static void Make<T>(out object made) where T : new() => made = new T();

    static void Names(int anArgumentWhoseNameGoesOnAndOnForFarLongerThanAnyoneWouldWantToTypeIt, int second)
    {
        var wordy = new Wordy { Last = 3 };
        Make<ByLongName>(out wordy.AFieldWhoseNameGoesOnAndOnForFarLongerThanAnyoneWouldWantToTypeItOut);
        List<List<List<List<List<List<List<List<List<List<string>>>>>>>>>> lists = null;
        new Counter().Rest();
        GC.KeepAlive(lists);
    }

    static void Elements()
    {
        Eight eight = default;
        Make<ByElement>(out eight[5]);
        Park();
        GC.KeepAlive(eight[5]);
    }

    static void Dissolve()
    {
        var usedOnce = new ByDissolved();
        Park();
        GC.KeepAlive(usedOnce);
    }

    static void Promote()
    {
        (object Held, long Count) pair = default;
        Make<ByPromoted>(out pair.Held);
        Park();
        GC.KeepAlive(pair.Held);
    }

    static async IAsyncEnumerable<int> Produce()
    {
        yield return 1;
        await never.Task; // produce
    }

    static async Task Consume()
    {
        await foreach (int number in Produce()) { } // consume
    }

    // The compiler numbers each await, and writes a number over 127 in another way.
    static async Task AwaitOften(Task t)
    {
        await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t;
        await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t;
        await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t;
        await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t;
        await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t;
        await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t;
        await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t;
        await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t;
        await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t;
        await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t; await t;
        await never.Task; // late
    }

    static void Main()
    {
        Start(() => Names(1, 2));
        Start(Elements);
        Start(Dissolve);
        Start(Promote);
        Task[] pending = [Consume(), AwaitOften(Task.CompletedTask)];
        Console.WriteLine("ready");
        Console.ReadLine();
        GC.KeepAlive(pending);
    }
}
