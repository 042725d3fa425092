name: Installers

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  installer:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { kind: deb, system: ubuntu-24.04 }
          - { kind: archive, system: ubuntu-24.04 }
          - { kind: windows, system: windows-2025 }
          - { kind: macos, system: macos-15 }
          - { kind: macos-intel, system: macos-15-intel }
    name: ${{ matrix.kind }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - if: matrix.kind == 'windows'
        run: choco install nsis --yes --no-progress
      - name: Build
        run: python packaging/build.py ${{ matrix.kind }}

      - name: Try the .deb in a clean Debian
        if: matrix.kind == 'deb'
        run: |
          sudo apt-get update
          sudo apt-get install -y debian-archive-keyring
          sudo python3 packaging/smoke/debian.py dist/*.deb

      - name: Try the archive
        if: matrix.kind == 'archive'
        run: |
          python -c 'import sys; sys.path[0] = "packaging"; import bootstrap; bootstrap.set_up_system(True)'
          sudo apt-get update
          sudo apt-get install -y libwayland-client0 libwayland-cursor0 libwayland-egl1 xauth xvfb
          mkdir unpacked
          tar -xf dist/*.tar.xz -C unpacked --strip-components=1
          prefix="$RUNNER_TEMP/labo é"
          unpacked/install --prefix "$prefix"
          xvfb-run "$prefix/lib/prefdesk/python/bin/python3" -I packaging/smoke/installed.py "$prefix/bin/prefdesk"
          "$prefix/lib/prefdesk/install" --uninstall
          test -z "$(find "$prefix" ! -type d)"

      - name: Try the Windows installer
        if: matrix.kind == 'windows'
        shell: pwsh
        run: |
          $folder = "$env:RUNNER_TEMP\labo é"
          $installer = (Get-Item dist\*.exe).FullName
          foreach ($time in "install", "upgrade") {
            $done = Start-Process $installer "/S /CurrentUser /D=$folder" -Wait -PassThru
            if ($done.ExitCode) { throw "The $time ended with status $($done.ExitCode)" }
          }
          & "$folder\python\python.exe" -I packaging\smoke\installed.py "$folder\bin\prefdesk.exe"
          if ($LASTEXITCODE) { throw "The smoke test failed" }
          Start-Process "$folder\uninstall.exe" "/S" -Wait
          if (Test-Path $folder) { throw "The uninstaller left files" }

      - name: Try the app
        if: startsWith(matrix.kind, 'macos')
        run: |
          ditto -x -k dist/*.zip "$RUNNER_TEMP/labo é"
          app="$RUNNER_TEMP/labo é/Prefdesk.app/Contents"
          plutil -lint "$app/Info.plist"
          "$app/Resources/python/bin/python3" -I packaging/smoke/installed.py "$app/MacOS/prefdesk"

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.kind }}
          path: dist/
          compression-level: 0
