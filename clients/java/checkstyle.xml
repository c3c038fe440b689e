<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE module PUBLIC "-//Checkstyle//DTD Checkstyle Configuration 1.3//EN" "https://checkstyle.org/dtds/configuration_1_3.dtd">
<module name="Checker">
  <property name="charset" value="UTF-8"/>
  <module name="FileTabCharacter"/>
  <module name="NewlineAtEndOfFile"/>
  <module name="FileLength">
    <property name="max" value="300"/>
  </module>
  <module name="LineLength">
    <property name="max" value="140"/>
  </module>

  <module name="TreeWalker">
    <!-- Likely mistakes -->
    <module name="CovariantEquals"/>
    <module name="EmptyCatchBlock"/>
    <module name="EmptyStatement"/>
    <module name="EqualsHashCode"/>
    <module name="FallThrough"/>
    <module name="MissingOverride"/>
    <module name="MissingSwitchDefault"/>
    <module name="NoFinalizer"/>
    <module name="SimplifyBooleanExpression"/>
    <module name="SimplifyBooleanReturn"/>
    <module name="StringLiteralEquality"/>
    <module name="UnusedLocalVariable"/>

    <!-- Imports -->
    <module name="AvoidStarImport"/>
    <module name="IllegalImport"/>
    <module name="RedundantImport"/>
    <module name="UnusedImports"/>

    <!-- Names -->
    <module name="ConstantName"/>
    <module name="LocalVariableName"/>
    <module name="MemberName"/>
    <module name="MethodName"/>
    <module name="PackageName"/>
    <module name="ParameterName"/>
    <module name="TypeName"/>

    <!-- Layout -->
    <module name="ArrayTypeStyle"/>
    <module name="FinalClass"/>
    <module name="HideUtilityClassConstructor"/>
    <module name="Indentation"/>
    <module name="ModifierOrder"/>
    <module name="NeedBraces"/>
    <module name="OneStatementPerLine"/>
    <module name="UpperEll"/>
    <module name="WhitespaceAfter"/>
  </module>
</module>
