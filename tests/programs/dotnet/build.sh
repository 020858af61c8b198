#!/bin/sh
# build.sh TOOLS VERSION NAME [FLAGS]: compiles NAME.cs into this folder for that version of .NET, and
# links `dotnet` to its host. TOOLS is where `cargo xtask` installs.
set -eu
sdk=$1/dotnet-10/lib/dotnet home=$1/dotnet-aspnetcore-$2/lib/dotnet version=$2 name=$3
[ "$version" != 10 ] || home=$sdk
shift 3
framework=Microsoft.NETCore.App references=$(ls "$home"/shared/Microsoft.NETCore.App/*/System*.dll)
if grep -q AspNetCore "$(dirname "$0")/$name.cs"; then
    framework=Microsoft.AspNetCore.App references="$references $(ls "$home"/shared/$framework/*/*.dll)"
fi
DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 "$sdk/dotnet" "$sdk"/sdk/*/Roslyn/bincore/csc.dll -nologo -unsafe -optimize \
    -warnaserror "-out:$name.dll" -debug:portable $(printf -- '-r:%s ' $references) "$@" "$(dirname "$0")/$name.cs"
cat > "$name.runtimeconfig.json" <<END
{"runtimeOptions": {"framework": {"name": "$framework", "version": "$version.0.0"},
                    "configProperties": {"System.Globalization.Invariant": true}}}
END
ln -sf "$home/dotnet" .
