; windows.py puts `files` and removals.nsh beside this, and defines VERSION, OUTPUT, KILOBYTES
; and FAST.

; NSIS for Windows makes only 32-bit installers, which serve as well. Wine may run only 64-bit ones.
!if /FileExists "${NSISDIR}\Stubs\zlib-amd64-unicode"
  Target amd64-unicode
!else
  Target x86-unicode
!endif
!if ${FAST}
  SetCompress off
!else
  SetCompressor /SOLID lzma
!endif
ManifestDPIAware true
Name "Prefdesk"
BrandingText "Prefdesk ${VERSION}"
OutFile "${OUTPUT}"

!define KEY "Software\Microsoft\Windows\CurrentVersion\Uninstall\Prefdesk"
!define MULTIUSER_EXECUTIONLEVEL Highest
!define MULTIUSER_MUI
!define MULTIUSER_INSTALLMODE_COMMANDLINE
!define MULTIUSER_INSTALLMODE_DEFAULT_REGISTRY_KEY "${KEY}"
!define MULTIUSER_INSTALLMODE_DEFAULT_REGISTRY_VALUENAME InstallLocation
!define MULTIUSER_INSTALLMODE_FUNCTION ChooseFolder
!define MUI_ICON "files\prefdesk.ico"
!define MUI_UNICON "files\prefdesk.ico"
!include MultiUser.nsh
!include MUI2.nsh
!include Win\COM.nsh
!include Win\Propkey.nsh
!include WinVer.nsh
!include x64.nsh

!insertmacro MULTIUSER_PAGE_INSTALLMODE
!insertmacro MUI_PAGE_DIRECTORY
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

Var GivenFolder

!macro Fail STATUS TEXT
  MessageBox MB_OK|MB_ICONSTOP "${TEXT}" /SD IDOK
  SetErrorLevel ${STATUS}
  Abort
!macroend

; Windows lets nobody write to a library that is loaded.
!macro RefuseIfRunning FOLDER
  ${If} ${FileExists} "${FOLDER}\python\python311.dll"
    ClearErrors
    FileOpen $0 "${FOLDER}\python\python311.dll" a
    ${If} ${Errors}
      !insertmacro Fail 3 "Prefdesk is running, or you may not change ${FOLDER}. \
        Close Prefdesk, stop its runs, and try again."
    ${EndIf}
    FileClose $0
  ${EndIf}
!macroend

!macro ChangePath ACTION
  nsExec::ExecToLog '"$INSTDIR\python\python.exe" -I "$INSTDIR\python\path_entry.py" \
    ${ACTION} $MultiUser.InstallMode "$INSTDIR\bin"'
  Pop $0
  ${If} $0 != 0
    DetailPrint "The PATH could not be changed ($0)."
  ${EndIf}
  SendMessage ${HWND_BROADCAST} ${WM_SETTINGCHANGE} 0 "STR:Environment" /TIMEOUT=2000
!macroend

Function .onInit
  ${IfNot} ${RunningX64}
  ${OrIfNot} ${AtLeastWin10}
    !insertmacro Fail 5 "Prefdesk needs 64-bit Windows 10 or newer."
  ${EndIf}
  SetRegView 64
  StrCpy $GivenFolder $INSTDIR ; from /D=
  !insertmacro MULTIUSER_INIT
FunctionEnd

Function ChooseFolder
  ReadRegStr $0 SHCTX "${KEY}" InstallLocation
  ${If} $GivenFolder != ""
    StrCpy $INSTDIR $GivenFolder
  ${ElseIf} $0 != ""
    StrCpy $INSTDIR $0
  ${ElseIf} $MultiUser.InstallMode == AllUsers
    StrCpy $INSTDIR "$PROGRAMFILES64\Prefdesk"
  ${Else}
    StrCpy $INSTDIR "$LOCALAPPDATA\Programs\Prefdesk"
  ${EndIf}
FunctionEnd

Section
  ReadRegStr $1 SHCTX "${KEY}" InstallLocation
  !insertmacro RefuseIfRunning $INSTDIR
  ${If} $1 != $INSTDIR
  ${AndIf} ${FileExists} "$INSTDIR\python\python.exe"
  ${AndIfNot} ${FileExists} "$INSTDIR\prefdesk.ico"
    !insertmacro Fail 4 "$INSTDIR\python holds another Python. Choose another folder."
  ${EndIf}
  ClearErrors
  CreateDirectory $INSTDIR
  GetTempFileName $0 $INSTDIR
  ${If} ${Errors}
    !insertmacro Fail 4 "You may not write to $INSTDIR. Choose another folder."
  ${EndIf}
  Delete $0

  ; Only the older version's own uninstaller knows which files it brought.
  ${If} $1 != ""
  ${AndIf} ${FileExists} "$1\uninstall.exe"
    !insertmacro RefuseIfRunning $1
    DetailPrint "Removing the version in $1"
    ExecWait '"$1\uninstall.exe" /S /$MultiUser.InstallMode _?=$1' $0
    ${If} $0 != 0
      !insertmacro Fail 2 "The version in $1 could not be removed (status $0)."
    ${EndIf}
    Delete "$1\uninstall.exe"
    RMDir $1
  ${EndIf}

  ; First, so that an install that is cut short can be removed.
  SetOutPath $INSTDIR
  WriteUninstaller "$INSTDIR\uninstall.exe"
  WriteRegStr SHCTX "${KEY}" DisplayName "Prefdesk"
  WriteRegStr SHCTX "${KEY}" DisplayVersion "${VERSION}"
  WriteRegStr SHCTX "${KEY}" DisplayIcon "$INSTDIR\prefdesk.ico"
  WriteRegStr SHCTX "${KEY}" Publisher "The Prefdesk project"
  WriteRegStr SHCTX "${KEY}" InstallLocation $INSTDIR
  StrCpy $0 '"$INSTDIR\uninstall.exe" /$MultiUser.InstallMode'
  WriteRegStr SHCTX "${KEY}" UninstallString $0
  WriteRegStr SHCTX "${KEY}" QuietUninstallString "$0 /S"
  WriteRegDWORD SHCTX "${KEY}" EstimatedSize ${KILOBYTES}
  WriteRegDWORD SHCTX "${KEY}" NoModify 1
  WriteRegDWORD SHCTX "${KEY}" NoRepair 1

  AllowSkipFiles off
  File /r "files\*"
  !insertmacro ChangePath add

  ; The shortcut starts in this folder, so file dialogs do not offer ours for a project.
  StrCpy $OUTDIR "%USERPROFILE%"
  CreateShortcut "$SMPROGRAMS\Prefdesk.lnk" "$INSTDIR\python\pythonw.exe" "-I -m prefdesk_app" \
    "$INSTDIR\prefdesk.ico"
  Call NameShortcut
SectionEnd

; With the name that the window gives itself, the taskbar pins the shortcut and not pythonw.exe.
Function NameShortcut
  !insertmacro ComHlpr_CreateInProcInstance ${CLSID_ShellLink} ${IID_IPersistFile} r0 ""
  ${If} $0 P<> 0
    ${IPersistFile::Load} $0 '("$SMPROGRAMS\Prefdesk.lnk", 2)'
    ${IUnknown::QueryInterface} $0 '("${IID_IPropertyStore}", .r1)'
    ${If} $1 P<> 0
      System::Call '*${SYSSTRUCT_PROPERTYKEY}(${PKEY_AppUserModel_ID})p.r2'
      System::Call '*(&w32 "Prefdesk.Prefdesk")p.r3'
      System::Call '*${SYSSTRUCT_PROPVARIANT}(${VT_LPWSTR},, p r3)p.r4'
      ${IPropertyStore::SetValue} $1 '($2, $4)'
      ${IPropertyStore::Commit} $1 ""
      ${IUnknown::Release} $1 ""
      ${IPersistFile::Save} $0 '("$SMPROGRAMS\Prefdesk.lnk", 1)'
    ${EndIf}
    ${IUnknown::Release} $0 ""
  ${EndIf}
FunctionEnd

Function un.onInit
  SetRegView 64
  StrCpy $GivenFolder $INSTDIR
  !insertmacro MULTIUSER_UNINIT
  StrCpy $INSTDIR $GivenFolder
  ; Started by a double click, it is not told whose copy this is.
  ReadRegStr $0 HKCU "${KEY}" InstallLocation
  ReadRegStr $1 HKLM "${KEY}" InstallLocation
  ${If} $0 == $INSTDIR
    Call un.MultiUser.InstallMode.CurrentUser
  ${ElseIf} $1 == $INSTDIR
    Call un.MultiUser.InstallMode.AllUsers
  ${EndIf}
FunctionEnd

Section Uninstall
  !insertmacro RefuseIfRunning $INSTDIR
  !insertmacro ChangePath remove
  SetDetailsPrint textonly
  !include removals.nsh
  Delete "$INSTDIR\uninstall.exe"
  RMDir $INSTDIR
  ReadRegStr $0 SHCTX "${KEY}" InstallLocation
  ${If} $0 == $INSTDIR
    Delete "$SMPROGRAMS\Prefdesk.lnk"
    DeleteRegKey SHCTX "${KEY}"
  ${EndIf}
SectionEnd
