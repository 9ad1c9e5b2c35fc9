// Does with the SDK's own library what `dotnet publish` does, which would need packages from the network.
//   Packer HOST FOLDER NAME                          puts a host for NAME.dll into the folder
//   Packer HOST FOLDER NAME OUTPUT plain|compressed  and packs all of the folder into OUTPUT/NAME
using System;
using System.IO;
using System.Linq;
using System.Runtime.InteropServices;
using Microsoft.NET.HostModel.AppHost;
using Microsoft.NET.HostModel.Bundle;

var (host, folder, name) = (args[0], args[1], args[2]);
HostWriter.CreateAppHost(host, Path.Combine(folder, name), name + ".dll");
if (args.Length > 3) {
    var options = args[4] == "compressed" ? BundleOptions.EnableCompression : BundleOptions.None;
    new Bundler(name, args[3], options, OSPlatform.Linux, Architecture.X64, Environment.Version, appAssemblyName: name)
        .GenerateBundle(Directory.GetFiles(folder).Select(path => new FileSpec(path, Path.GetFileName(path))).ToList());
}
