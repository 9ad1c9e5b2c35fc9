// Dies in the way that its argument names. With "warm" after that, the guilty method first reaches tier 1.
// With "told", it first says "ready" and waits for a line.
// The tests find a line by the comment at its end.
using System;
using System.Collections.Generic;
using System.Diagnostics.Tracing;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;

namespace Shop;

class PaymentDeclined(string message, Exception cause) : Exception(message, cause);

class Item
{
    public int Price = 1;
}

static class Guard
{
    public static void Against(bool wrong)
    {
        if (wrong)
            throw new ArgumentException("not allowed");
    }
}

static class Settings
{
    public static readonly int Limit;

    static Settings() => Limit = Bugs.Load();
}

// The guilty methods stay methods in every tier, but for Discount. Their callers need not.
static class Bugs
{
    const MethodImplOptions Kept = MethodImplOptions.NoInlining;
    static readonly Item item = new();
    static readonly Dictionary<int, Item> stock = new() { [0] = item };
    static int sink;

    [DllImport("interop")] static extern unsafe void native_write(int* where);
    [DllImport("interop")] static extern void native_abort();
    [DllImport("interop")] static extern uint native_recurse(uint depth);

    [MethodImpl(Kept)]
    static void AskBank() => throw new TimeoutException("no answer", new FormatException("never thrown")); // ask

    [MethodImpl(Kept)]
    static void Charge(bool armed)
    {
        try
        {
            if (armed)
                AskBank(); // call the bank
        }
        catch (TimeoutException cause)
        {
            throw new PaymentDeclined($"card {Environment.ProcessId} für Zoë", cause); // decline
        }
    }

    public static void Pay(bool armed) => Charge(armed); // pay

    public static async Task ShipAsync(bool armed)
    {
        await Task.Yield();
        if (armed)
            throw new InvalidOperationException("no van"); // ship
    }

    public static async void Notify()
    {
        await Task.Yield();
        throw new InvalidOperationException("no address");
    }

    public static async void Remind()
    {
        await Task.Yield();
        throw new InvalidOperationException("no address");
    }

    [MethodImpl(Kept)]
    static void Reserve() => throw new InvalidOperationException("sold out");

    [MethodImpl(Kept)]
    public static void PassOn()
    {
        try
        {
            Reserve();
        }
        catch (InvalidOperationException)
        {
            sink++;
            throw;
        }
    }

    [MethodImpl(Kept)]
    static int PriceOf(Item chosen) => chosen.Price; // price

    public static void Total(bool armed) => sink += PriceOf(armed ? null : item);

    [MethodImpl(Kept)]
    static Item Find(bool armed) => armed ? null : item;

    static int Discount(Item chosen) => chosen.Price / 10;

    [MethodImpl(Kept)]
    public static void Quote(bool armed)
    {
        Item chosen = Find(armed);
        sink = Discount(chosen);
    }

    [MethodImpl(Kept)]
    public static void LookUp(bool armed) => sink += stock[armed ? 7 : 0].Price;

    [MethodImpl(Kept)]
    public static void Refund(bool armed)
    {
        Guard.Against(armed);
        sink++;
    }

    [MethodImpl(Kept)]
    public static void Restock()
    {
        Guard.Against(true);
        sink++;
    }

    [MethodImpl(Kept)]
    public static int Load() => throw new FormatException("bad settings");

    public static void Audit() => throw new NotSupportedException("no auditor");

    [MethodImpl(Kept)]
    public static void GiveUp(bool armed)
    {
        if (armed)
            Environment.FailFast("the ledger is torn");
        sink++;
    }

    [MethodImpl(Kept)]
    public static void Hoard()
    {
        for (var kept = new List<byte[]>(); ;)
            kept.Add(new byte[8 << 20]);
    }

    [MethodImpl(Kept)]
    public static unsafe void Scribble()
    {
        *(int*)0x7fff0000beef = 1;
        sink++;
    }

    [MethodImpl(Kept)]
    public static unsafe void Poke(bool armed)
    {
        int target;
        native_write(armed ? null : &target);
        sink++;
    }

    [MethodImpl(Kept)]
    public static void Quit()
    {
        native_abort();
        sink++;
    }

    [MethodImpl(Kept)]
    public static void Dive() => sink += (int)native_recurse(0);

    [MethodImpl(Kept)]
    static int Divide(int by) => 100 / by;

    public static int Survive()
    {
        int caught = 0;
        for (int i = 0; i < 20; i++)
        {
            try { PriceOf(null); } catch (NullReferenceException) { caught++; }
            try { Divide(0); } catch (DivideByZeroException) { caught++; }
        }
        return caught;
    }
}

// Optimised, Group ends in a tail call or is inlined, and so leaves the cycle.
static class Parser
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    public static int Sum(int depth) => depth == 0 ? 0 : Product(depth - 1) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Product(int depth) => Group(depth) + 2;

    static int Group(int depth) => Sum(depth);
}

// Follows the runtime's own events.
class TierWatch : EventListener
{
    const EventKeywords Jit = (EventKeywords)0x10;
    const uint Tier1 = 4;
    public static volatile string Awaited;

    protected override void OnEventSourceCreated(EventSource source)
    {
        if (source.Name == "Microsoft-Windows-DotNETRuntime")
            EnableEvents(source, EventLevel.Verbose, Jit);
    }

    protected override void OnEventWritten(EventWrittenEventArgs loaded)
    {
        object Field(string name) => loaded.Payload[loaded.PayloadNames.IndexOf(name)];
        if (loaded.EventName.StartsWith("MethodLoadVerbose") && ((uint)Field("MethodFlags") >> 7 & 7) == Tier1 &&
            $"{Field("MethodNamespace")}.{Field("MethodName")}".Contains(Awaited ?? "?"))
            Awaited = null;
    }
}

static class Program
{
    static readonly Dictionary<string, string> guiltyMethods = new()
    {
        ["declined"] = "Bugs.Charge", ["awaited"] = "<ShipAsync>", ["null"] = "Bugs.PriceOf",
        ["missing_key"] = "Bugs.LookUp", ["guarded"] = "Bugs.Refund", ["fail_fast"] = "Bugs.GiveUp",
        ["native_fault"] = "Bugs.Poke", ["overflow"] = "Parser.Product", ["inlined"] = "Bugs.Quote",
    };

    static void Idle(object started)
    {
        ((ManualResetEventSlim)started).Set();
        Thread.Sleep(Timeout.Infinite);
    }

    static void StartBystander()
    {
        var started = new ManualResetEventSlim();
        new Thread(Idle) { Name = "bystander", IsBackground = true }.Start(started);
        started.Wait();
    }

    static void Run(string mode, bool armed)
    {
        switch (mode)
        {
        case "declined": Bugs.Pay(armed); break;
        case "awaited": Bugs.ShipAsync(armed).GetAwaiter().GetResult(); break;
        case "waited": Bugs.ShipAsync(armed).Wait(); break;
        case "async_void": Bugs.Notify(); Thread.Sleep(Timeout.Infinite); break;
        case "async_void_too": Bugs.Remind(); Thread.Sleep(Timeout.Infinite); break;
        case "rethrown": Bugs.PassOn(); break;
        case "null": Bugs.Total(armed); break;
        case "inlined": Bugs.Quote(armed); break;
        case "missing_key": Bugs.LookUp(armed); break;
        case "guarded": Bugs.Refund(armed); break;
        case "guarded_too": Bugs.Restock(); break;
        case "initializer": Console.WriteLine(Settings.Limit); break;
        case "reflected": typeof(Bugs).GetMethod(nameof(Bugs.Audit)).Invoke(null, null); break;
        case "fail_fast": Bugs.GiveUp(armed); break;
        case "hoard": Bugs.Hoard(); break;
        case "wild": Bugs.Scribble(); break;
        case "native_fault": Bugs.Poke(armed); break;
        case "native_abort": Bugs.Quit(); break;
        case "native_overflow": Bugs.Dive(); break;
        case "overflow": Parser.Sum(armed ? -1 : 3); break;
        case "pool_overflow": ThreadPool.QueueUserWorkItem(_ => Parser.Sum(-1)); Thread.Sleep(Timeout.Infinite); break;
        case "survive": Console.WriteLine(Bugs.Survive()); break;
        case "survive_and_fail": Bugs.Survive(); Bugs.GiveUp(armed); break;
        default: Environment.Exit(2); break;
        }
    }

    static void WarmUp(string mode)
    {
        TierWatch.Awaited = guiltyMethods[mode];
        using var watch = new TierWatch();
        for (int round = 0; TierWatch.Awaited != null; round++)
        {
            Run(mode, false);
            if (round % 100 == 0)
                Thread.Sleep(1);
        }
    }

    static void Main(string[] arguments)
    {
        StartBystander();
        if (arguments is [_, "warm"])
            WarmUp(arguments[0]);
        if (arguments is [_, "told"])
        {
            Console.WriteLine("ready");
            Console.ReadLine();
        }
        Run(arguments[0], true);
    }
}
