//! The CPU models that Proxmox knows without a custom definition.

use crate::Version;

const INTEL: &str = "486 pentium pentium2 pentium3 coreduo core2duo Conroe Penryn Nehalem \
    Nehalem-IBRS Westmere Westmere-IBRS SandyBridge SandyBridge-IBRS IvyBridge \
    IvyBridge-IBRS Haswell Haswell-IBRS Haswell-noTSX Haswell-noTSX-IBRS Broadwell \
    Broadwell-IBRS Broadwell-noTSX Broadwell-noTSX-IBRS Skylake-Client \
    Skylake-Client-IBRS Skylake-Client-noTSX-IBRS Skylake-Client-v4 Skylake-Server \
    Skylake-Server-IBRS Skylake-Server-noTSX-IBRS Skylake-Server-v4 \
    Skylake-Server-v5 Cascadelake-Server Cascadelake-Server-v2 \
    Cascadelake-Server-noTSX Cascadelake-Server-v4 Cascadelake-Server-v5 \
    Cooperlake Cooperlake-v2 KnightsMill Icelake-Client Icelake-Client-noTSX \
    Icelake-Server Icelake-Server-noTSX Icelake-Server-v3 Icelake-Server-v4 \
    Icelake-Server-v5 Icelake-Server-v6 SapphireRapids SapphireRapids-v2 \
    GraniteRapids";
const INTEL_SINCE_9: &str = "Icelake-Server-v7 SapphireRapids-v3 SapphireRapids-v4 GraniteRapids-v2 \
    GraniteRapids-v3 SierraForest SierraForest-v2 SierraForest-v3 ClearwaterForest";
const AMD: &str = "athlon phenom Opteron_G1 Opteron_G2 Opteron_G3 Opteron_G4 Opteron_G5 EPYC \
    EPYC-IBPB EPYC-v3 EPYC-v4 EPYC-Rome EPYC-Rome-v2 EPYC-Rome-v3 EPYC-Rome-v4 \
    EPYC-Milan EPYC-Milan-v2 EPYC-Genoa";
const AMD_SINCE_9: &str = "EPYC-v5 EPYC-Rome-v5 EPYC-Milan-v3 EPYC-Genoa-v2 EPYC-Turin";
const GENERIC: &str =
    "host kvm32 kvm64 max qemu32 qemu64 x86-64-v2 x86-64-v2-AES x86-64-v3 x86-64-v4";

/// Each model of a release, with its vendor.
pub fn built_in(version: Version) -> impl Iterator<Item = (&'static str, &'static str)> {
    let common = [
        (GENERIC, "default"),
        (INTEL, "GenuineIntel"),
        (AMD, "AuthenticAMD"),
    ];
    let since_9 = [
        (INTEL_SINCE_9, "GenuineIntel"),
        (AMD_SINCE_9, "AuthenticAMD"),
    ];
    let lists = common.into_iter().chain(
        since_9
            .into_iter()
            .filter(move |_| version == Version::Pve9),
    );
    lists.flat_map(|(names, vendor)| names.split(' ').map(move |name| (name, vendor)))
}
